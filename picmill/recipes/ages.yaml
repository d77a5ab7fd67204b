# Four age groups from faces. A guess from a face says nothing reliable about a person.
name: ages
sources:
  - kind: adience
    path: adience                   # holds fold_0_data.txt to fold_4_data.txt, and faces/ or aligned/
    labels: groups                  # or ranges: the eight that published scores use (then change `ordered`)
    test_fold: 0
  # Or your own face crops, in folders named as below:
  # - {kind: folder, path: faces}
model:
  preset: balanced                  # or fast, or best
  ordered: [child, young, middle_aged, old]  # adds one-off accuracy to the report
  # cross_validate: true            # also score over all five folds

# `picmill compare ages.yaml` ranks these.
compare:
  - {preset: balanced}
  - {network: original-ages}
