"""One method per route, named after its operationId in openapi.yaml. Durations are in seconds."""

from .._call_style import Style
from .access import AccessRoutes
from .admin import AdminRoutes
from .bulk import BulkRoutes
from .dataset import DatasetRoutes
from .features import FeatureRoutes
from .service import ServiceRoutes


class Api(
    DatasetRoutes[Style],
    BulkRoutes[Style],
    FeatureRoutes[Style],
    AdminRoutes[Style],
    AccessRoutes[Style],
    ServiceRoutes[Style],
):
    """The methods of all routes."""
