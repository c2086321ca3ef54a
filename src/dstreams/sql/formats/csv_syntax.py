"""The cells of a line of CSV, as Spark reads and writes them."""

from typing import NamedTuple

# What Java's CSV library takes for white space.
BLANKS = "".join(map(chr, range(33)))


class Dialect(NamedTuple):
    separator: str = ","
    # Either is empty if there is none.
    quote: str = '"'
    escape: str = "\\"
    trims_start: bool = False
    trims_end: bool = False

    def cells(self, line: str) -> list[str | None]:
        """A cell with nothing in it is None, and one with only its quotes is empty."""
        cells: list[str | None] = []
        position = 0
        while position <= len(line):
            if self.trims_start:
                position = self._after_blanks(line, position)
            if self.quote and line.startswith(self.quote, position):
                cell, position = self._quoted(line, position + 1)
                cells.append(cell)
            else:
                cell, position = self._bare(line, position)
                cells.append(cell or None)
            position += len(self.separator)
        return cells

    def _ends_cell(self, line: str, position: int) -> bool:
        return position == len(line) or line.startswith(self.separator, position)

    def _after_blanks(self, line: str, position: int) -> int:
        while not self._ends_cell(line, position) and line[position] in BLANKS:
            position += 1
        return position

    def _bare(self, line: str, start: int) -> tuple[str, int]:
        end = line.find(self.separator, start)
        end = len(line) if end < 0 else end
        return line[start:end].rstrip(BLANKS) if self.trims_end else line[start:end], end

    def _quoted(self, line: str, start: int) -> tuple[str, int]:
        quote, escape = self.quote, self.escape
        if start == len(line):
            return quote, start
        cell, pending = "", None
        for position in range(start, len(line)):
            character = line[position]
            if pending == quote and self._ends_cell(
                line, end := self._after_blanks(line, position)
            ):
                return cell, end
            if character not in (quote, escape):
                if pending == quote:
                    # A quote in the wrong place makes the whole cell plain text.
                    rest, end = self._bare(line, position)
                    return quote + cell + quote + rest, end
                cell, pending = cell + (pending or "") + character, None
            elif pending == escape:
                cell, pending = cell + character, None
            elif pending == quote and character == escape:
                cell, pending = cell + quote + escape, None
                if self._ends_cell(line, position + 1):
                    return cell, position + 1
            else:
                cell, pending = cell + (pending or ""), character
        return cell, len(line)
