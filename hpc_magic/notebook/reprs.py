"""Finds the function that draws an object. Each renderer's module is imported when it is first needed."""

from __future__ import annotations

import importlib

_RENDERERS = {
    "Buffer": "buffer_reprs.buffer_html",
    "BufferList": "buffer_reprs.buffers_html",
    "Device": "device_reprs.device_html",
    "DeviceList": "device_reprs.devices_html",
    "Event": "queue_reprs.event_html",
    "Finding": "report_repr.finding_html",
    "Grade": "puzzle_reprs.grade_html",
    "Kernel": "kernel_reprs.kernel_html",
    "Launch": "kernel_reprs.launch_html",
    "Listing": "assembly_repr.listing_html",
    "Measurement": "timing_reprs.measurement_html",
    "Module": "kernel_reprs.module_html",
    "Puzzle": "puzzle_reprs.puzzle_html",
    "PuzzleList": "puzzle_reprs.puzzles_html",
    "Queue": "queue_reprs.queue_html",
    "Report": "report_repr.report_html",
    "Resources": "kernel_reprs.resources_html",
    "Timeline": "queue_reprs.timeline_html",
    "Timing": "timing_reprs.timing_html",
    "Trace": "trace_repr.trace_html",
    "TraceView": "trace_repr.view_html",
    "Tuning": "timing_reprs.tuning_html",
}


def html_of(value: object) -> str:
    """The HTML of `value`, by the nearest of its classes that has a renderer."""
    for kind in type(value).__mro__:
        if kind.__name__ in _RENDERERS:
            module, _, function = _RENDERERS[kind.__name__].partition(".")
            markup = getattr(importlib.import_module(f"{__package__}.{module}"), function)(value)
            return str.__str__(markup)
    raise TypeError(f"{type(value).__name__} has no renderer in {__name__}.")
