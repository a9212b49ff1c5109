import tracemalloc
import weakref
import zipfile

import pytest

from tests import drawings
from tests.service.http.routes.test_models import outcome
from tests.transfer.zips import zipped

LABELS = zipped({"a.png": drawings.png(drawings.regions(48))})


def test_an_index_is_built_copied_used_and_deleted(make_client, home):
    client, replica = make_client(home=home, open_writes=True), make_client(home=home)
    assert client.put("/indexes/mine", content=LABELS).json()["shapes"] == 3
    built = client.put("/indexes/mine?kind=labels&ignore=200", content=LABELS).json()
    assert built["shapes"] == 2
    copy = client.put("/indexes/copy", content=client.get("/indexes/mine/file").content).json()
    assert replica.get("/indexes").json()["indexes"][1:] == [built | {"name": "copy"}, built]
    assert copy["size_bytes"] > 0
    shape = drawings.png(drawings.disc(48))
    replica.post("/inpaint?index=copy&box=30,20,8,8", content=shape).raise_for_status()

    mapped = weakref.ref(replica.app.state.service.indexes.open("mine"))
    assert client.delete("/indexes/mine").status_code == 204
    replica.get("/indexes").raise_for_status()
    assert mapped() is None
    assert outcome(replica.get("/indexes/mine/file")) == (404, "unknown_index")
    assert outcome(client.delete("/indexes/mine")) == (404, "unknown_index")
    assert outcome(client.delete("/indexes/default")) == (422, "reserved_name")
    assert outcome(client.put("/indexes/default", content=LABELS)) == (422, "reserved_name")
    assert outcome(client.put("/indexes/a?box=1", content=LABELS)) == (422, "invalid_option")


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_DEFLATED])
def test_a_member_that_hides_its_size_is_never_inflated(method, make_client, home, monkeypatch):
    monkeypatch.setattr("camn_service.http.state.ServiceState.prepare_crfs", lambda _: None)
    data = bytearray(zipped({"a.png": bytes(64 * 2**20)}, method))
    size_at = data.rindex(b"PK\x01\x02") + 24
    data[size_at : size_at + 4] = (100).to_bytes(4, "little")
    client = make_client(home=home, open_writes=True)
    client.put("/indexes/mine", content=LABELS).raise_for_status()  # so that nothing is imported
    tracemalloc.start()
    try:
        assert outcome(client.put("/indexes/mine", content=bytes(data))) == (422, "invalid_archive")
        assert tracemalloc.get_traced_memory()[1] < 32 * 2**20
    finally:
        tracemalloc.stop()
