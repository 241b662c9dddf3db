"""The gRPC service round the Masklight library."""
