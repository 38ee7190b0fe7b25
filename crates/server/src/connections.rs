//! Bounds the server's connections, so that clients cannot take the descriptors that builds need.
//!
//! A connection is closed when nothing has been sent to it for a while. What it sends does not count, so a
//! request that arrives a byte at a time is closed too. When there are too many, the least useful makes room.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use rustix::process::{Resource, getrlimit};
use tablemill_model::locked;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};

const MAX_CONNECTIONS: u64 = 512;
/// Connections get one in so many of the process's descriptors.
const DESCRIPTOR_SHARE: u64 = 4;
/// How long a connection may take over its first request.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// How long one that has been answered may stay quiet. Event streams send a comment more often than this.
const IDLE: Duration = Duration::from_secs(45);
/// How long a connection is safe from making room, so that its request can be read.
const GRACE: Duration = Duration::from_millis(250);

/// In the order in which connections make room for others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It has not made a whole request with the token.
    Unknown,
    Answered,
    Streaming,
    /// It waits for an operation, and is never closed.
    Waiting,
}

struct State {
    phase: Phase,
    /// When it was accepted, changed its phase, or last took some of an answer.
    active: Instant,
    is_closed: bool,
    waker: Option<Waker>,
}

impl State {
    fn has_expired(&self) -> bool {
        match self.phase {
            Phase::Unknown => self.active.elapsed() > FIRST_REQUEST,
            Phase::Answered | Phase::Streaming => self.active.elapsed() > IDLE,
            Phase::Waiting => false,
        }
    }

    fn close(&mut self) {
        self.is_closed = true;
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// How a handler tells what its connection is doing.
#[derive(Clone)]
pub struct Connection(Arc<Mutex<State>>);

impl Connection {
    pub fn enter(&self, phase: Phase) {
        let mut state = locked(&self.0);
        (state.phase, state.active) = (phase, Instant::now());
    }
}

impl Connected<IncomingStream<'_, Bounded>> for Connection {
    fn connect_info(stream: IncomingStream<'_, Bounded>) -> Self {
        stream.io().connection.clone()
    }
}

pub struct Bounded {
    listener: TcpListener,
    most: usize,
    open: Vec<Weak<Mutex<State>>>,
}

impl Bounded {
    pub fn new(listener: TcpListener) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let most = (descriptors / DESCRIPTOR_SHARE).clamp(1, MAX_CONNECTIONS) as usize;
        Self { listener, most, open: Vec::new() }
    }

    fn close_expired(&mut self) {
        self.open.retain(|state| {
            let Some(state) = state.upgrade() else { return false };
            let mut state = locked(&state);
            if state.has_expired() {
                state.close();
            }
            !state.is_closed
        });
    }

    /// Whether another connection fits, after closing one if that is needed and fair.
    fn make_room(&mut self) -> bool {
        self.close_expired();
        if self.open.len() < self.most {
            return true;
        }
        let least_useful = self.open.iter().filter_map(Weak::upgrade).min_by_key(|state| {
            let state = locked(state);
            (state.phase, state.active)
        });
        let Some(state) = least_useful else { return true };
        let mut state = locked(&state);
        if state.phase == Phase::Waiting || state.active.elapsed() < GRACE {
            return false;
        }
        state.close();
        true
    }
}

impl Listener for Bounded {
    type Io = Stream;
    type Addr = std::net::SocketAddr;

    async fn accept(&mut self) -> (Stream, Self::Addr) {
        // A connection that was closed lets go of its descriptor when its task next runs.
        tokio::task::yield_now().await;
        let (socket, address) = loop {
            match tokio::time::timeout(Duration::from_secs(1), self.listener.accept()).await {
                Ok(Ok(accepted)) => break accepted,
                // The client has left already, or there is no descriptor to spare.
                Ok(Err(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
                Err(_) => {}
            }
            self.close_expired();
        };
        while !self.make_room() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let state = State { phase: Phase::Unknown, active: Instant::now(), is_closed: false, waker: None };
        let connection = Connection(Arc::new(Mutex::new(state)));
        self.open.push(Arc::downgrade(&connection.0));
        (Stream { socket, connection }, address)
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.listener.local_addr()
    }
}

/// A socket that fails once the listener has closed its connection.
pub struct Stream {
    socket: TcpStream,
    connection: Connection,
}

impl Stream {
    fn require_open(&self, context: &Context<'_>) -> io::Result<()> {
        let mut state = locked(&self.connection.0);
        if state.is_closed {
            return Err(io::ErrorKind::TimedOut.into());
        }
        state.waker = Some(context.waker().clone());
        Ok(())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.require_open(context)?;
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.require_open(context)?;
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, pieces);
        if written.is_ready() {
            locked(&self.connection.0).active = Instant::now();
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
