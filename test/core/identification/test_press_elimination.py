"""The Schur complement, compared with a direct least-squares solution."""

import numpy as np

from taxel_core.identification.press_elimination import LinearSystem, eliminate_press_errors


def test_back_substitution_minimizes_press_cost_for_any_global_step():
    rng = np.random.default_rng(0)
    system = LinearSystem(
        residual=rng.normal(size=(1, 28)),
        press_errors=rng.normal(size=(1, 3)),
        press_jacobian=rng.normal(size=(1, 28, 3)),
        global_jacobian=rng.normal(size=(1, 28, 5)),
    )
    global_step = rng.normal(size=5)
    [press_step], [residual] = eliminate_press_errors(system).back_substitute(global_step[None])

    target = system.residual[0] - system.global_jacobian[0] @ global_step
    design_matrix = np.vstack([system.press_jacobian[0], np.eye(3)])
    expected_step, *_ = np.linalg.lstsq(design_matrix, np.r_[target, -system.press_errors[0]], rcond=None)
    np.testing.assert_allclose(press_step, expected_step)
    np.testing.assert_allclose(residual, target - system.press_jacobian[0] @ expected_step)
