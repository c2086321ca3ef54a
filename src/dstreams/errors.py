"""The errors that dstreams raises itself. An error in a user's function keeps its own class."""


class DStreamsError(Exception):
    """The base of every error below."""


class InputError(DStreamsError):
    """A source cannot deliver its input whole."""


class SchemaError(InputError, ValueError):
    """A value does not fit the schema of a frame stream."""


class TimestampError(InputError, ValueError):
    """A record's event time is missing or unreadable."""


class ClosureError(DStreamsError):
    """A function, or something it refers to, cannot be sent to the workers."""


class JobError(DStreamsError):
    """A job cannot finish: it was cancelled, keeps killing workers, or keeps losing data."""


class DamagedDataError(DStreamsError):
    """Stored data that lineage cannot rebuild is missing or fails its checksum."""


class CheckpointError(DStreamsError):
    """A checkpoint is in use, is too new, or does not fit the program."""


class HistoryError(CheckpointError):
    """A sink and the checkpoint disagree about what has been delivered."""


class ClusterError(DStreamsError):
    """A cluster cannot be joined, or one of its nodes cannot reach what the job needs."""


class ServiceError(DStreamsError):
    """An outside service refuses what it is asked, and asking again would not help."""


class OutageError(DStreamsError):
    """An outside service cannot be reached for now. The task or call is repeated after a pause."""
