import pytest


def pytest_collection_modifyitems(items):
    """The users' programs are never edited, so what they expect is said here."""
    for item in items:
        if item.path.name.startswith("test_users_"):
            item.add_marker(pytest.mark.filterwarnings("ignore:Note. "))
            item.add_marker(pytest.mark.learns)


@pytest.fixture(autouse=True)
def brief_programs(request):
    """They do not ask how good a plant's controller is."""
    if request.path.name.startswith("test_users_"):
        request.getfixturevalue("brief_tuning")
