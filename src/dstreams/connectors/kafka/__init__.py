"""What the Kafka source and sink share. Only `clients` imports the client library."""
