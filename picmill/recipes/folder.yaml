# Your own pictures, in a folder for each class:  photos/CLASS/picture.jpg
# Relative paths start at this file's folder. Only `name` and `sources` are required.
name: photos
sources:
  # Folders called train, val and test above the classes give the split.
  # A folder inside a class (photos/CLASS/PERSON/picture.jpg) is a group, and stays on one side of the split.
  - {kind: folder, path: photos}

# faces: {detector: yunet}          # crop each picture to its one face
# split: {val: 0.1, test: 0.2}      # the shares, where the data has no split of its own
model:
  preset: balanced                  # or fast, or best
