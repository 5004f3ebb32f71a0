from tests.pipeline.cards import cards, quick_cards  # noqa: F401
from tests.project_fixtures import *  # noqa: F403
