"""The dashboard page, and the routes that give it figures."""

from functools import cache

from fastapi import FastAPI, Request
from starlette.responses import HTMLResponse, Response

from streameval.server import _schema as schema
from streameval.server._reading import moment, refuse_unknown
from streameval.server._receipts import fingerprint
from streameval.server._routes import MONITOR
from streameval.server._service import Service
from streameval.views._curves import curves_data
from streameval.views._page import live_page
from streameval.views._page_data import page_data


@cache
def _page() -> tuple[bytes, str]:
    html = live_page().encode()
    return html, f'"{fingerprint(html)}"'


def add_dashboard_routes(app: FastAPI, service: Service) -> None:
    readers = service.readers

    @app.get("/", response_class=HTMLResponse)
    async def dashboard(request: Request) -> Response:
        """The dashboard. It holds no data, and asks for the read token if there is one."""
        html, tag = await readers.run(_page)
        headers = {"ETag": tag, "Cache-Control": "no-cache"}
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers=headers)
        return HTMLResponse(html, headers=headers)

    @app.get(f"{MONITOR}/page", include_in_schema=False)
    async def page(name: str, step: str | None = None, period: str | None = None) -> Response:
        monitor = service.station(name).monitor
        return await readers.json(lambda: page_data(monitor, step=step, period=period))

    @app.get(f"{MONITOR}/curves", responses=schema.replies("One for each series", schema.CURVES))
    async def curves(
        name: str,
        request: Request,
        since: str | None = None,
        until: str | None = None,
        model: str | None = None,
        by: str | None = None,
        slice: str | None = None,
        points: int = 200,
    ) -> Response:
        """ROC, precision-recall and calibration curves over a range of time."""
        monitor = service.station(name).monitor
        refuse_unknown(request, ("since", "until", "model", "by", "slice", "points"))
        start, end = moment(since, monitor), moment(until, monitor)
        return await readers.json(
            lambda: curves_data(
                monitor, since=start, until=end, model=model, by=by, slice=slice, points=points
            )
        )
