# Seven facial expressions from FER2013. Its Usage column gives the split: PublicTest tunes, PrivateTest scores.
name: expressions
sources:
  - kind: table
    path: fer2013.csv
    aliases: {0: angry, 1: disgust, 2: fear, 3: happy, 4: sad, 5: surprise, 6: neutral}
# Nearly a third of the test rows have a copy in Training, and those copies are dropped.
# To compare with published scores, which leave them in:
# split: {keep_leaks: true}
model:
  preset: balanced                  # trains a small network from scratch; `best` a wider one, on a GPU

# `picmill compare expressions.yaml` ranks these, each given the same ten minutes.
# The original script is {network: original-expressions}: VGG16 for 30 epochs, which takes hours on a CPU.
compare:
  - {network: vgg16, method: finetune, size: 48, time_limit: 600}
  - {network: resnet18, method: finetune, size: 48, time_limit: 600}
  - {network: mobilenetv3, method: finetune, size: 48, time_limit: 600}
