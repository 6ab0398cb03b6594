import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.azurite import azurite_accounts
from tests.support.deployment import Deployment

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test gets an empty working folder and home, and none of the machine's cloud credentials."""
    for name in list(os.environ):
        if name.startswith(("AZURE_", "AWS_", "GOOGLE_", "DATABRICKS_", "LOADONCE_", "IDENTITY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # Or the GCS client looks each bucket up in the background, for its traces.
    monkeypatch.setenv("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    monkeypatch.setenv("LOADONCE_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def _azurite():
    with azurite_accounts() as accounts:
        yield accounts


@pytest.fixture
def azurite(_azurite):
    """An empty storage account on Azurite."""
    return next(_azurite)


@pytest.fixture
def deployment(azurite, monkeypatch):
    return Deployment(azurite, monkeypatch)
