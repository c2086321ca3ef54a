"""Every name here can be imported, and raises an error when it is used."""

from dstreams.sql.standins import no_machine_learning, refuse_package

__getattr__ = refuse_package(__name__, no_machine_learning)
