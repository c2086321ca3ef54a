"""The narrow steps of one task, fused: the row loop, frames and the functions they call."""
