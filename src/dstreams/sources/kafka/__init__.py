"""Reads Kafka topics. The driver plans ranges of offsets, and each worker fetches its own."""
