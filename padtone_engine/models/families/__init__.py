"""One adapter per family. Those listed here are recognised from a checkpoint's own index."""

from padtone_engine.models.adapter import Adapter
from padtone_engine.models.families.flux import Flux
from padtone_engine.models.families.flux2_klein import Flux2Klein
from padtone_engine.models.families.ldm import Ldm
from padtone_engine.models.families.pixart import PixArtSigma
from padtone_engine.models.families.sd3 import Sd3
from padtone_engine.models.families.sdxl import Sdxl
from padtone_engine.models.families.stable_diffusion import StableDiffusion

FAMILIES: tuple[type[Adapter], ...] = (Flux, Flux2Klein, StableDiffusion, Sdxl, Sd3, Ldm, PixArtSigma)
