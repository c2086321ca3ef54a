from dstreams.sql.standins import not_in_dstreams, refuse_package

__getattr__ = refuse_package(__name__, not_in_dstreams)
