from dstreams.compat.sql.errors import no_structured_streaming
from dstreams.compat.sql.standins import refuse_package

__getattr__ = refuse_package(__name__, no_structured_streaming)
