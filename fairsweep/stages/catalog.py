"""Every stage, in the order in which plans and progress list them."""

from fairsweep.stages.embed import Embed, Margins
from fairsweep.stages.index import Index
from fairsweep.stages.measure import Measure
from fairsweep.stages.prune import Prune
from fairsweep.stages.refit import Refit
from fairsweep.stages.round import Round
from fairsweep.stages.train import Encoder, Train

STAGE_NAMES = [
    stage.name for stage in (Encoder, Train, Embed, Index, Refit, Round, Prune, Margins, Measure)
]
