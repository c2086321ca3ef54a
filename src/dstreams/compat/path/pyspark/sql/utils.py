from dstreams.sql.errors import AnalysisException, ParseException, QueryExecutionException

__all__ = ["AnalysisException", "ParseException", "QueryExecutionException"]
