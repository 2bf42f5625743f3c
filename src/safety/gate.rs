//! The gate that every change passes.

/// Proof that a change has passed the gate. The clients' writing methods ask for one.
#[derive(Debug)]
pub struct Permit(());
