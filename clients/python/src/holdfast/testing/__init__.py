"""Runs a real holdfast service for an application's tests. See docs/testing.md."""

from ._process import SetupError, migrate_database
from ._service import Service, get_service, run_service

__all__ = ["Service", "SetupError", "get_service", "migrate_database", "run_service"]
