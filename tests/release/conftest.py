import pytest


@pytest.fixture(autouse=True)
def brief_programs(request):
    """The users' programs are never edited, and do not ask how good a plant's controller is."""
    if request.path.name.startswith("test_users_"):
        request.getfixturevalue("brief_tuning")
