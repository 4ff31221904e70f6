"""Sets up OpenTelemetry's SDK, for a process whose application has not."""

import importlib
import os
import sys
from typing import Any

from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor

from amaze.settings import log


def install(service: str) -> bool:
    """Make an exporting provider the global one, which is where a handler's own spans go."""
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    names = (_setting("OTEL_TRACES_EXPORTER") or "otlp").replace(",", " ").split()
    exporters = [exporter for name in dict.fromkeys(names) if (exporter := _exporter(name))]
    if not exporters:
        return False
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: service}))
    provider = TracerProvider(resource=resource)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return True


def instrument_celery() -> None:
    instrumentor = CeleryInstrumentor()  # type: ignore[no-untyped-call]
    if not instrumentor.is_instrumented_by_opentelemetry:
        instrumentor.instrument()


def flush(**_: object) -> None:
    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush()


def _exporter(name: str) -> Any:
    if name == "otlp":
        return _otlp_exporter()
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(out=sys.stdout)
    if name != "none":
        log.warning(
            "No spans go to %r, which OTEL_TRACES_EXPORTER names. Use otlp, console or none, or "
            "set a tracer provider of your own.",
            name,
        )
    return None


def _otlp_exporter() -> Any:
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", "grpc", "http/protobuf"):
        log.warning(
            "Spans are sent as http/protobuf, and not as %r. Set OTEL_EXPORTER_OTLP_PROTOCOL to "
            "http/protobuf or grpc, or set a tracer provider of your own.",
            protocol,
        )
    wire = "grpc" if protocol == "grpc" else "http"
    try:
        module = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{wire}.trace_exporter")
    except ImportError:
        log.warning("No spans go over OTLP. Install opentelemetry-exporter-otlp-proto-%s.", wire)
        return None
    return module.OTLPSpanExporter()


def _setting(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip().lower() for name in names)), "")
