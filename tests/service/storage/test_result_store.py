import pytest

from camn import NotFoundError
from camn_service.storage.result_store import ResultStore
from tests.tiny import scene


@pytest.fixture
def record(segmenter):
    return segmenter.segment(scene(0)[0]).record


def test_a_full_store_drops_the_oldest_and_a_deletion_makes_room(record):
    store = ResultStore(2.5 * record.nbytes, 60)
    first, second, third = (store.add(record, None) for _ in range(3))
    with pytest.raises(NotFoundError):
        store.get(first)
    store.delete(third)
    store.add(record, None)
    assert store.get(second).record is record


def test_a_result_expires_however_often_it_is_read(record):
    now = 0
    store = ResultStore(1e9, 60, clock=lambda: now)
    result_id = store.add(record, 2)
    now = 59
    assert store.get(result_id).episodes == 2
    now = 60
    with pytest.raises(NotFoundError):
        store.get(result_id)
