from tests.project_fixtures import *  # noqa: F403
