//! A TCP relay to PostgreSQL's Unix socket that delays all bytes, to simulate a network. It uses
//! threads, because tokio's timers have a resolution of one millisecond.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

/// Starts a relay on loopback and returns its address. It runs until the benchmark exits.
pub fn start_relay(socket_path: PathBuf, round_trip: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // An error closes the connection, and the holdfast instance reports that.
            _ = relay_connection(client, &socket_path, round_trip / 2);
        }
    });
    Ok(address)
}

fn relay_connection(client: TcpStream, socket_path: &Path, delay: Duration) -> io::Result<()> {
    client.set_nodelay(true)?;
    let server = UnixStream::connect(socket_path)?;
    let (client_writer, server_writer) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        _ = copy_with_delay(&client, &server_writer, delay);
        _ = server_writer.shutdown(Shutdown::Both);
    });
    thread::spawn(move || {
        _ = copy_with_delay(&server, &client_writer, delay);
        _ = client_writer.shutdown(Shutdown::Both);
    });
    Ok(())
}

/// Sleeps for `delay` between each read and its write. Bytes that arrive during a sleep are delayed
/// for longer, so the delay is exact only for messages that arrive in one read, as small ones do.
fn copy_with_delay(
    mut reader: impl Read,
    mut writer: impl Write,
    delay: Duration,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = reader.read(&mut buffer)? {
        thread::sleep(delay);
        writer.write_all(&buffer[..length])?;
    }
    Ok(())
}
