"""Sends entries as OpenTelemetry logs, over OTLP/HTTP. This module needs the extra `otel`."""

import socket
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import LogRecordExportResult
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from outrider.core.errors import ServiceError, UsageError
from outrider.core.version import VERSION
from outrider.guard.record.export import Lines


class OtelCollector:
    """The OpenTelemetry collector at one address."""

    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(address)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise UsageError("That is not a collector's address.", "Write it as http://localhost:4318.")
        self.address = parts._replace(path="/v1/logs" if parts.path in ("", "/") else parts.path).geturl()
        self._host = parts.netloc.rpartition("@")[2]
        self._exporter = OTLPLogExporter(self.address)
        self._resource = Resource.create({"service.name": "outrider", "host.name": socket.gethostname()})
        self._scope = InstrumentationScope("outrider.guard", VERSION)

    def send(self, lines: Lines) -> None:
        batch = []
        for head, line in lines:
            severity = SeverityNumber.INFO if head["verdict"] in ("", "allow") else SeverityNumber.WARN
            known = {f"outrider.{name}": value for name, value in head.items() if value and name != "ts"}
            log = LogRecord(
                timestamp=head["ts_ms"] * 1_000_000,
                severity_text=severity.name,
                severity_number=severity,
                event_name=f"outrider.{head['event']}",
                body=line,
                attributes=known | {"log.record.uid": head["hash"]},
            )
            batch.append(ReadableLogRecord(log, self._resource, self._scope))
        if self._exporter.export(batch) is not LogRecordExportResult.SUCCESS:
            first_head, _ = lines[0]
            raise ServiceError(
                f"The collector at {self._host} did not take the entries from {first_head['seq']} on.",
                "Check that it listens for OTLP over HTTP there. The same command goes on from that entry.",
            )
