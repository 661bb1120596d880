"""The Tactile Gated Policy of the paper's section IV and the baselines of Table IV, as the module in a bundle.

The names of submodules and parameters are `state_dict` keys of stored files, and a checkpoint's optimizer state
depends on the order in which they are registered. In shapes, n is the batch size.
"""

from typing import Any

import torch
from torch import Tensor, nn

from taxel_core.layout import PadLayout
from taxel_core.policy.encoders import LATENT_SIZE, RESPONSE_SCALE, GridEncoder, TactileGate, create_gated_encoders
from taxel_core.policy.masks import MASK_LETTERS
from taxel_learn.models.baseline_encoders import BinaryEncoder, CentreOfPressureEncoder

HIDDEN_SIZE = 128
TACTILE_INPUTS = ("geometry", "force", "change")  # The observation keys of G, F and C.


def create_encoders(policy_type: str, layout: PadLayout) -> dict[str, nn.Module]:
    """Create the encoders for one of `POLICY_TYPES`, keyed by their representation. A baseline reads r, which is F."""
    match policy_type:
        case "binary":
            return {"F": BinaryEncoder(layout)}
        case "cop" | "cop-dr":
            return {"F": CentreOfPressureEncoder(layout)}
        case "r" | "r-dr":
            return {"F": GridEncoder(layout, RESPONSE_SCALE)}
    return create_gated_encoders(layout)


class _EmptyObservationTerms(nn.Module):
    """The observation terms of a task that defines none."""

    def forward(self, proprioception: Tensor) -> Tensor:
        return proprioception[:, :0]


class GatedPolicy(nn.Module):
    """Maps the gated tactile latents, the encoded robot state and the mask through an LSTM and an MLP to the action.

    In parallel, each mask has a linear shortcut from the latents and the robot state to the action. The shortcuts are
    initially zero.

    Args:
        encoders: The tactile encoders, keyed by the letter of their representation.
        proprioception_size: The length of the proprioception.
        action_size: The length of an action.
        state_latent: The width of the encoded robot state.
        terms: A module that computes the task's own observations from the proprioception.
    """

    selection: Tensor
    column_steps: Tensor
    first_columns: Tensor

    def __init__(
        self,
        encoders: dict[str, nn.Module],
        proprioception_size: int,
        action_size: int,
        state_latent: int = 32,
        terms: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.gate = TactileGate(encoders)
        self.terms = terms or _EmptyObservationTerms()
        robot_state_size = self.compute_robot_state(torch.zeros(1, proprioception_size)).shape[1]
        encoder_count = len(encoders)
        latents_size = encoder_count * LATENT_SIZE
        self.state_encoder = nn.Sequential(nn.Linear(robot_state_size, state_latent), nn.SiLU())
        self.mixer = nn.Sequential(nn.Linear(latents_size + state_latent + encoder_count, HIDDEN_SIZE), nn.SiLU())
        self.lstm: Any = nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE)
        self.head = nn.Sequential(
            nn.Linear(2 * HIDDEN_SIZE, 128), nn.SiLU(), nn.Linear(128, 64), nn.SiLU(), nn.Linear(64, action_size)
        )
        # The last row is the bias.
        self.shortcuts = nn.Parameter(torch.zeros(latents_size + robot_state_size + 1, 2**encoder_count, action_size))

        # `selection` maps the three mask bits to the encoders' gates. The gates are the binary digits of a shortcut's
        # index, so that shortcut's columns among all shortcuts are `first_columns + mask @ column_steps`.
        selection = torch.eye(len(MASK_LETTERS))[:, self.gate.sources]
        digit_values = selection @ 2.0 ** torch.arange(encoder_count)
        column_steps = torch.outer(digit_values, torch.full((action_size,), float(action_size)))
        self.register_buffer("selection", selection, persistent=False)
        self.register_buffer("column_steps", column_steps, persistent=False)
        self.register_buffer("first_columns", torch.arange(float(action_size)), persistent=False)

    def forward(
        self, geometry: Tensor, force: Tensor, change: Tensor, proprioception: Tensor, mask: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run one step.

        Args:
            geometry: G, shape (n, 2 x taxels, 13).
            force: F, shape (n, 2, rows, columns).
            change: C, with the shape of F.
            proprioception: Shape (n, proprioception_size).
            mask: The mask bits, shape (n, 3).
            state: The LSTM's hidden and cell state, shape (2, n, HIDDEN_SIZE). It is zero at an episode's start.

        Returns:
            The action (n, action_size) and the next state.
        """
        return self.step_from_latents(self.gate([geometry, force, change], mask), proprioception, mask, state)

    def step_from_latents(
        self, latents: Tensor, proprioception: Tensor, mask: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the part of `forward` that follows the tactile encoders."""
        inputs, shortcut = self.mix_inputs(latents, proprioception, mask)
        # This equals one step of `run_lstm`, and takes half the time.
        weights = (self.lstm.weight_ih_l0, self.lstm.weight_hh_l0, self.lstm.bias_ih_l0, self.lstm.bias_hh_l0)
        hidden, cell = torch.lstm_cell(inputs, state.unbind(), *weights)
        action = self.head(torch.cat([hidden, inputs], dim=1)) + shortcut
        return action, torch.stack([hidden, cell])

    def compute_robot_state(self, proprioception: Tensor) -> Tensor:
        """Append the task's own observation terms to the proprioception."""
        return torch.cat([proprioception, self.terms(proprioception)], dim=1)

    def mix_inputs(self, latents: Tensor, proprioception: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the LSTM's input (n, HIDDEN_SIZE) and the shortcut's term of the action (n, action_size)."""
        latents = latents.flatten(1)
        robot_state = self.compute_robot_state(proprioception)
        gates = mask @ self.selection
        weights = self.shortcuts.flatten(1)
        all_shortcuts = torch.addmm(weights[-1], torch.cat([latents, robot_state], dim=1), weights[:-1])
        columns = torch.addmm(self.first_columns, mask, self.column_steps).long()
        shortcut = all_shortcuts.gather(1, columns)
        return self.mixer(torch.cat([latents, self.state_encoder(robot_state), gates], dim=1)), shortcut

    def run_lstm(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Run the LSTM over `inputs` (steps, n, HIDDEN_SIZE). Returns its outputs and its last state."""
        outputs, (hidden, cell) = self.lstm(inputs, (state[:1], state[1:]))
        return outputs, torch.cat([hidden, cell])
