# Register these on any server with `prefect deploy --all`. The work pools `cpu` and `gpu` must exist.
# Workers run the installed package, so there is nothing to pull; recipes reach them through the store.
# `picmill deploy` reads this file too (picmill/stack/registering/plans.py), but keeps what was set in the UI.
name: picmill
pull: []

definitions:
  # Heartbeats let the server mark a dead worker's run as Crashed.
  variables: &variables
    env:
      PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"
  cpu: &cpu
    name: cpu
    job_variables: *variables
  gpu: &gpu
    name: gpu
    job_variables: *variables

deployments:
  - name: watch
    entrypoint: picmill.flows.dataset.watch_flow
    work_pool: *cpu

  - name: build
    entrypoint: picmill.flows.dataset.dataset_flow
    work_pool: *cpu

  - name: train
    entrypoint: picmill.flows.training.training_flow
    work_pool: *gpu
    parameters:
      expect_gpu: true
    triggers:
      - type: event
        name: picmill trains each new dataset version
        expect: [picmill.dataset.published]
        for_each: [prefect.resource.id]
        parameters:
          project: "{{ event.payload.project }}"
          store: "{{ event.payload.store }}"
          dataset: "{{ event.payload.dataset }}"
          recipe: "{{ event.payload.recipe }}"

  - name: evaluate
    entrypoint: picmill.flows.training.evaluation_flow
    work_pool: *gpu

  - name: compare
    entrypoint: picmill.flows.training.comparison_flow
    work_pool: *gpu
    parameters:
      expect_gpu: true

  - name: run
    entrypoint: picmill.flows.pipeline.pipeline_flow
    work_pool: *cpu

  - name: promote
    entrypoint: picmill.flows.training.promotion_flow
    work_pool: *cpu
