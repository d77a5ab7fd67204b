"""The Prefect settings that keep a server private and silent."""

from picmill.core.host import UNTRACKED

NO_TELEMETRY = UNTRACKED | {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def server_settings(home: str, password: str, origin: str) -> dict[str, str]:
    """A process worker runs what the server tells it, so the server answers only to the password and its own pages."""
    return NO_TELEMETRY | {
        "PREFECT_HOME": home,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
    }
