from dstreams.compat.sql.errors import AnalysisException, ParseException, QueryExecutionException

__all__ = ["AnalysisException", "ParseException", "QueryExecutionException"]
