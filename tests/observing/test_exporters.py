"""The standard variables that choose where spans go."""

import pytest
from opentelemetry import trace

from amaze.tracing import provider


@pytest.fixture
def export(monkeypatch, otlp):
    """Set tracing up under these variables, and end one span. Returns its trace's id."""

    def export(**env):
        installed = []
        monkeypatch.setattr(trace, "set_tracer_provider", installed.append)
        for name, value in (otlp.env | env).items():
            monkeypatch.setenv(name, value)
        if not provider.install("test"):
            return None
        span = installed[0].get_tracer("test").start_span("one span")
        span.end()
        installed[0].shutdown()
        return f"{span.get_span_context().trace_id:032x}"

    return export


@pytest.mark.parametrize("exporters", ["console", "otlp,console"])
def test_spans_go_to_exactly_the_exporters_that_are_named(export, otlp, capsys, exporters):
    trace_id = export(OTEL_TRACES_EXPORTER=exporters)

    assert trace_id in capsys.readouterr().out
    assert bool(otlp.trace(trace_id)) == ("otlp" in exporters)


def test_unknown_exporter_gets_a_warning_and_no_otlp(export, caplog):
    assert export(OTEL_TRACES_EXPORTER="zipkin") is None
    assert "No spans go to 'zipkin'" in caplog.text


def test_json_protocol_gets_a_warning_that_protobuf_is_sent(export, otlp, caplog):
    assert otlp.trace(export(OTEL_EXPORTER_OTLP_PROTOCOL="http/json"))
    assert "sent as http/protobuf, and not as 'http/json'" in caplog.text
