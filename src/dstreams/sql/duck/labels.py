"""The name that Spark gives to a column that has no alias, such as `count(1)` or `(a + 1)`."""

from typing import Any

from sqlglot import exp

LABEL = "label"

_OPERATORS = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.EQ: "=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.And: "AND",
    exp.Or: "OR",
}


def label(node: Any) -> str:
    if known := node.meta.get(LABEL) or node.meta.get("display_name"):
        return str(known)
    if operator := _OPERATORS.get(type(node)):
        return f"({label(node.this)} {operator} {label(node.expression)})"
    match node:
        case exp.Alias() | exp.Column() | exp.Dot():
            return str(node.output_name)
        case exp.Literal():
            return str(node.this if node.is_string else node.this.removesuffix("e0"))
        case exp.Neg(this=exp.Literal()):
            return "-" + label(node.this)
        case exp.Bracket() if not node.args.get("offset"):
            return f"{label(node.this)}[{label(node.expressions[0])}]"
        case exp.Paren():
            return label(node.this)
        case exp.Cast() if isinstance(node.this, exp.Column):
            return label(node.this)
        case exp.Count(this=exp.Star()):
            return "count(1)"
    nameless = node.copy()
    for column in nameless.find_all(exp.Column):
        column.set("table", None)
    return str(nameless.sql("spark", normalize_functions="lower")).replace("`", "")
