from dstreams.sql.functions import NAMES, deferred
from dstreams.sql.standins import not_in_dstreams, refuse_names

globals().update({name: deferred(name) for name in NAMES})

__all__ = NAMES
__getattr__ = refuse_names(__name__, not_in_dstreams)
