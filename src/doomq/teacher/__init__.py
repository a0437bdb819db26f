"""Help with exploring: teachers, their trial, and the search for a rare goal. Nothing below this package knows them."""
