"""The base class of Taxel's nodes."""

from dataclasses import fields

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from taxel_core.errors import TaxelError
from taxel_core.io.spelling import format_name_hint
from taxel_ros.fast_dds import enlarge_receive_buffers
from taxel_ros.node.diagnostics import DiagnosticsPublisher, HealthReport
from taxel_ros.node.parameters import apply_parameters, declare_settings
from taxel_ros.node.settings import NodeParameters


class TaxelNode[SettingsT: NodeParameters](Node):
    """A node whose parameters are the fields of a frozen dataclass, and which publishes diagnostics.

    Attributes:
        settings: The current parameter values.
    """

    def __init__(self, name: str, defaults: SettingsT) -> None:
        super().__init__(name)
        enlarge_receive_buffers(self.context.get_domain_id())
        self.settings: SettingsT = declare_settings(self, defaults)
        self.add_on_set_parameters_callback(self._validate_parameters)
        self.add_post_set_parameters_callback(self._on_parameters_set)
        self._diagnostics_publisher = DiagnosticsPublisher(self, self.collect_diagnostics)

    def validate_settings(self, settings: SettingsT) -> None:
        """Check new values of the live parameters before they are set. Raise `TaxelError` to reject them."""

    def apply_settings(self) -> None:
        """Apply `settings` after a live parameter has changed."""

    def collect_diagnostics(self) -> HealthReport:
        """Return the health of the node. This is called once per second."""
        return HealthReport()

    def close(self) -> None:
        """Put the node's devices in a safe state and release them."""

    def set_parameters_atomically(self, parameter_list: list[Parameter]) -> SetParametersResult:
        """Set parameters, or reject them all. Unlike rclpy's, the result names a parameter that the node lacks."""
        for parameter in parameter_list:
            if not self.has_parameter(parameter.name):
                hint = format_name_hint(parameter.name, [field.name for field in fields(self.settings)])
                reason = f"{self.get_name()} has no parameter {parameter.name!r}; {hint}"
                return SetParametersResult(successful=False, reason=reason)
        return super().set_parameters_atomically(parameter_list)

    def _validate_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        if any(parameter.name == "use_sim_time" for parameter in parameters):
            return SetParametersResult(successful=False, reason="use_sim_time cannot change while a node runs")
        try:
            self.validate_settings(apply_parameters(self.settings, parameters))
        except TaxelError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _on_parameters_set(self, parameters: list[Parameter]) -> None:
        self.settings = apply_parameters(self.settings, parameters)
        self.apply_settings()
