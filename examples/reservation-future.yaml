# Follows a request that Google's account team drafted. Read its terms in the status, then uncomment
# approvedChipHours, with the figure from status.chipHours, to submit it.
apiVersion: slicekeeper.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: ironwood
spec:
  zone: us-central1-c
  future:
    name: ironwood-request
    # approvedChipHours: 2242560
