from tests.pipeline.cards import cards  # noqa: F401
from tests.project_fixtures import *  # noqa: F403
