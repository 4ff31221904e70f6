import io

from amaze.protocol.codec.preview import preview


def test_preview_leaves_an_iterator_unread():
    file, numbers = io.StringIO("text"), iter([1])
    shown = preview({"file": file, "nested": [numbers], "count": 1})
    assert shown == {"file": "<StringIO>", "nested": "<list>", "count": 1}
    assert (file.read(), list(numbers)) == ("text", [1])
