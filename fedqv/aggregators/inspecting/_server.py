"""Getting at the server's means, which reports made by hand may lack."""

from fedqv.aggregators.server import Server
from fedqv.core.errors import ConfigError
from fedqv.core.reports import Reports


def server_of(reports: Reports) -> Server:
    """`reports.server`, for a rule that cannot do without."""
    if reports.server is None:
        raise ConfigError("this rule runs models, and these reports have no server; give Reports a Server")
    return reports.server
