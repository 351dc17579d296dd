"""Measuring inside a Docker image. Imported only when one is named, since the SDK is slow to load."""
