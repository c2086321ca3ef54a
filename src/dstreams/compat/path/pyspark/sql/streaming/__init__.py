from dstreams.sql.errors import no_structured_streaming
from dstreams.sql.standins import refuse_package

__getattr__ = refuse_package(__name__, no_structured_streaming)
