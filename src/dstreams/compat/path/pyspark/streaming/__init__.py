from dstreams import DStream, State, StateSpec, StreamingContext

__all__ = ["DStream", "State", "StateSpec", "StreamingContext"]
