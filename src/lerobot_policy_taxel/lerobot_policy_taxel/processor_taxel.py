"""The processor factories. LeRobot finds this module and each factory by name.

LeRobot's own processors need no change, because they pass through any key that is not in a policy's `input_features`.
"""

from lerobot.policies.act.processor_act import make_act_pre_post_processors
from lerobot.policies.diffusion.processor_diffusion import make_diffusion_pre_post_processors
from lerobot.policies.smolvla.processor_smolvla import make_smolvla_pre_post_processors

make_taxel_act_pre_post_processors = make_act_pre_post_processors
make_taxel_diffusion_pre_post_processors = make_diffusion_pre_post_processors
make_taxel_smolvla_pre_post_processors = make_smolvla_pre_post_processors
