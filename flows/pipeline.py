"""The whole job in one run."""

from picmill.flows.building import Built
from picmill.flows.common import PresetOnce, ProjectName, RecipeVersion, SplitOnce, StoreAddress, picmill_flow
from picmill.flows.dataset import AcceptLoss, LookField, dataset_flow
from picmill.flows.training import Modelled, training_flow


@picmill_flow("run")
def pipeline_flow(
    project: ProjectName,
    store: StoreAddress = "",
    recipe: RecipeVersion = "",
    look: LookField = "everywhere",
    accept_loss: AcceptLoss = False,
    preset: PresetOnce = "recipe",
    split: SplitOnce = "recipe",
) -> tuple[Built, Modelled]:
    """Build, train, evaluate, report and promote."""
    built = dataset_flow(project, store, recipe, look, train=False, accept_loss=accept_loss, preset=preset, split=split)
    return built, training_flow(project, store, built.dataset, built.recipe)
