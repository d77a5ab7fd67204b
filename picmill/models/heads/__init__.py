"""What is fitted on the features of a frozen backbone."""
