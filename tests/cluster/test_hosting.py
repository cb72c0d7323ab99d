import pytest

from goant.search.hosting import CallMode, deferred, get_call_mode, one_way


class BaseComponent:
    @one_way
    def add_item(self, item): ...

    @deferred
    def list_items(self): ...

    def list_keys(self) -> list[str]: ...


class Component(BaseComponent):
    def list_items(self): ...


@pytest.mark.parametrize(
    ("method_name", "expected_mode"),
    [
        ("add_item", CallMode.ONE_WAY),
        ("list_items", CallMode.DEFERRED),
        ("list_keys", CallMode.BLOCKING),
    ],
)
def test_call_mode_is_inherited_and_ignores_annotations(method_name, expected_mode):
    assert get_call_mode(Component, method_name) is expected_mode
