import pytest
from user_tasks import forget_tasks_afterwards

_tidy_registry = pytest.fixture(scope="module", autouse=True, name="_tidy_registry")(forget_tasks_afterwards)
