"""The stages of `plan`, in their order: read the stock, fit, forecast, lay a supplied forecast over it, and plan."""

from dataclasses import dataclass, replace

from forestock.orders.arrivals import periods_to_cover
from forestock.orders.reading.supplied import SuppliedForecast, read_supplied
from forestock.orders.settings import OrderSettings
from forestock.pipeline.fitting import fit_or_load
from forestock.pipeline.forecasting import forecast_demand
from forestock.pipeline.planning import Plan, goods_of, order_horizon, plan_orders, read_stock_and_orders, today_of
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.settings import ModelSettings
from forestock.pipeline.supplied import lay_over, use_alone
from forestock.tables import Source, read_table


@dataclass(frozen=True)
class PlanSettings:
    model: ModelSettings
    orders: OrderSettings
    forecast: Source | None  # a file to plan from
    shows_later_orders: bool  # for which the forecast must reach further


def make_plan(pipeline: Pipeline, settings: PlanSettings) -> Plan:
    supplied = _read_supplied(pipeline, settings)
    inputs = read_stock_and_orders(pipeline, settings.orders, supplied.labels if supplied else None)
    horizon = order_horizon(pipeline, inputs)
    if settings.shows_later_orders and pipeline.asked_horizon() is None:
        horizon += pipeline.outline.grain.horizon // 2

    is_enough = supplied is not None and supplied.covered() >= periods_to_cover(inputs.position).max()
    if supplied and is_enough and not settings.model.saved:
        goods, forecast = use_alone(pipeline, supplied, horizon)
    else:
        demand = forecast_demand(pipeline, fit_or_load(pipeline, settings.model, horizon))
        goods = goods_of(demand)
        forecast = lay_over(demand, supplied) if supplied else demand.forecast
    plan = plan_orders(pipeline.workers, inputs, goods, forecast, pipeline.notes)
    return replace(plan, sales=pipeline.whole)


def _read_supplied(pipeline: Pipeline, settings: PlanSettings) -> SuppliedForecast | None:
    if settings.forecast is None:
        return None
    outline = pipeline.outline
    table = read_table(settings.forecast, settings.orders.dialect, "the forecast")
    return read_supplied(table, outline.series.select(outline.keys), today_of(outline), pipeline.notes)
