from . import Window, WindowSpec

__all__ = ["Window", "WindowSpec"]
