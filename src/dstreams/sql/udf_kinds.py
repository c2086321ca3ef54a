"""PySpark's numbers for the kinds of UDF. `import *` brings them in, so this imports nothing."""

ROW_AT_A_TIME = 100


class PandasUDFType:
    SCALAR, GROUPED_MAP, GROUPED_AGG, SCALAR_ITER = 200, 201, 202, 204
